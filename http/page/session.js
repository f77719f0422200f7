// Signing in with a token, and signing out.

import {fetchStatus, getToken, removeToken, saveToken} from "./api.js";
import {addSubmitListener, getElement} from "./dom.js";
import {refreshStatus, subscribe} from "./store.js";

function showLoginForm(className, reason) {
  Object.assign(getElement("login-reason"), {className, textContent: reason});
  getElement("login").hidden = false;
  getElement("token").focus();
}

// Stores the token only once the service accepts it.
async function signIn() {
  const token = getElement("token").value.trim();
  getElement("login").reset();
  try {
    await fetchStatus(token);
  } catch (error) {
    const reason =
      error.status === 401 ? "The token is invalid." : `Cannot check the token: ${error.message}.`;
    return showLoginForm("bad", getToken() ? `${reason} The previous one remains in use.` : reason);
  }
  saveToken(token);
  getElement("login").hidden = true;
  await refreshStatus();
  getElement("change-token").focus();
}

// The reload discards all data on the page.
function signOut() {
  removeToken();
  location.reload();
}

function renderSession({statusError}) {
  if (statusError?.status === 401 && (getToken() || getElement("login").hidden)) {
    showLoginForm("", getToken() ? "The token is no longer valid." : "This service needs a token.");
    removeToken();
  }
  getElement("session").hidden = !getToken();
}

function toggleLoginForm() {
  if (getElement("login").hidden) showLoginForm("", "Enter another token.");
  else getElement("login").hidden = true;
}

export function initializeSession() {
  addSubmitListener("login", signIn);
  getElement("change-token").addEventListener("click", toggleLoginForm);
  getElement("sign-out").addEventListener("click", signOut);
  subscribe(renderSession);
}
