// Indents JSON as text, so that numbers stay exact and a truncated document can be shown.

// Limits the output's size for deeply nested input.
const MAX_INDENT_DEPTH = 20;
// A string, which may be unterminated; an empty container; a structural character; or white space.
const TOKEN_PATTERN = /"(?:[^"\\]|\\.)*"?|\{\}|\[\]|[{}[\],:]|\s+/gs;

export function indentJson(text) {
  let depth = 0;
  const breakLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT_DEPTH))}`;
  return text.replace(TOKEN_PATTERN, token => {
    switch (token) {
      case "{": case "[":
        depth++;
        return token + breakLine();
      case "}": case "]":
        depth--;
        return breakLine() + token;
      case ",":
        return token + breakLine();
      case ":":
        return ": ";
      default:
        return token.trim() && token;
    }
  });
}
