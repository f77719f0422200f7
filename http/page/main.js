// The entry point of the status page. http/page.c lists the files that the service embeds.

import {initializeActions} from "./actions.js";
import {initializeLookup} from "./lookup.js";
import {initializeResend} from "./resend.js";
import {initializeSession} from "./session.js";
import {renderStatus} from "./status_view.js";
import {refreshStatus, subscribe} from "./store.js";

subscribe(renderStatus);
initializeSession();
initializeLookup();
initializeResend();
initializeActions();
refreshStatus();
