import { ApiError, REQUEST_TIMEOUT_MS, refusalOf } from "./request.js";
import { storedKey } from "./session.js";

const ATTEMPT_ITEM = "synedrix.sign-in";
const NOT_OURS = "That sign-in was not started in this tab. Sign in again.";

/** @param {string} path Under /console/. @param {object} body */
async function ask(path, body) {
  const response = await fetch(path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  if (!response.ok) throw await refusalOf(response);
  return response.json();
}

/**
 * Leaves for the identity provider. After a sign-out it is asked for a login, or it would let the last person back in.
 * @param {boolean} needsLogin
 */
export async function leaveForProvider(needsLogin) {
  const { authorization_url, ...attempt } = await ask("sign-in", { page_url: location.origin + location.pathname });
  sessionStorage.setItem(ATTEMPT_ITEM, JSON.stringify({ ...attempt, hash: location.hash }));
  const url = new URL(authorization_url);
  if (needsLogin) url.searchParams.set("prompt", "login");
  location.assign(url);
}

/** If the address holds the provider's answer, exchanges it for a token and goes back to the page that was open. */
export async function returnFromProvider() {
  const { origin, pathname, search, searchParams } = new URL(location.href);
  if (!searchParams.has("code") && !searchParams.has("error")) return;
  const { hash = "", ...attempt } = JSON.parse(sessionStorage.getItem(ATTEMPT_ITEM) ?? "{}");
  sessionStorage.removeItem(ATTEMPT_ITEM);
  history.replaceState(null, "", pathname + hash);
  if (!attempt.state) throw new ApiError("unauthenticated", NOT_OURS);
  const { access_token } = await ask("token", { ...attempt, page_url: origin + pathname + search });
  storedKey.set(access_token, true);
}
