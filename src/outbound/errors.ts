import { OutboundError } from "./http.ts";

const CAUSES = new Map([
  ["ECONNREFUSED", "the connection was refused"],
  ["ENOTFOUND", "the name does not resolve"],
  ["EAI_AGAIN", "the name could not be looked up"],
  ["EHOSTUNREACH", "there is no route to it"],
  ["ENETUNREACH", "there is no route to it"],
  ["ETIMEDOUT", "the connection timed out"],
  ["UND_ERR_CONNECT_TIMEOUT", "connecting timed out"],
  ["UND_ERR_HEADERS_TIMEOUT", "it did not answer in time"],
  ["ECONNRESET", "the connection was reset"],
  ["EPIPE", "the connection was closed"],
  ["UND_ERR_SOCKET", "the connection was closed"],
  ["UND_ERR_DESTROYED", "the runtime is shutting down"],
  ["UND_ERR_INVALID_ARG", "the method or a header's name is not valid"],
  ["UND_ERR_HEADERS_OVERFLOW", "its headers are too large"],
  ["UND_ERR_RES_CONTENT_LENGTH_MISMATCH", "its body is not of the stated length"],
  ["ERR_SSL_WRONG_VERSION_NUMBER", "it does not speak TLS; try http://"],
  ["HTTPParserError", "its reply is not valid HTTP"],
  ["TimeoutError", "it timed out"],
  ["AbortError", "the request was aborted"],
]);

/** `mayBeSent` alone decides between `unsent` and `cut_off`: an error's code cannot tell what had been written. */
export function outboundError(host: string, mayBeSent: boolean, error: unknown): OutboundError {
  if (error instanceof OutboundError) return error;
  return mayBeSent
    ? new OutboundError("cut_off", host, `the request to ${host} was cut off: ${causeOf(error)}`)
    : new OutboundError("unsent", host, `${host} could not be reached: ${causeOf(error)}`);
}

/** Goes by codes only, since a library's own message may quote a URL or a header. */
export function causeOf(error: unknown): string {
  if (!(error instanceof Error)) return "the request was aborted";
  const code = "code" in error && typeof error.code === "string" ? error.code : error.name;
  const known = CAUSES.get(code) ?? CAUSES.get(error.name);
  if (known) return known;
  if (/CERT|SIGNATURE/.test(code))
    return `its certificate was refused (${code}); for a private CA, set NODE_EXTRA_CA_CERTS in the environment that starts Node, not in .env`;
  return /^(Z_|ERR__ERROR|ERR_BROTLI)/.test(code) ? "its compressed body is damaged" : code;
}
