// The parser lives in contract/, because the typed client uses it too and must not import outbound/.
export { retryAfterMs } from "../contract/retry-after.ts";
