/** @import { Identity } from "./types.d.ts" */
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { api } from "./api/calls.js";
import { asApiError, KEY_REFUSED } from "./api/request.js";
import { beginSession, endSession, storedKey } from "./api/session.js";
import { Shell } from "./shell.js";
import { SignIn } from "./sign-in.js";
import { useLoad } from "./ui/hooks.js";
import { h, html } from "./ui/html.js";
import { IdentityContext } from "./ui/identity.js";
import { loaded } from "./ui/parts.js";

/** @returns {Promise<{ identity?: Identity, wasRefused?: boolean }>} */
async function findIdentity() {
  if (!storedKey.get() && (await (await fetch("access.json")).json()).needs_key) return {};
  try {
    const identity = await api.whoami();
    beginSession(JSON.stringify([identity.tenant, identity.key]));
    return { identity };
  } catch (error) {
    if (asApiError(error).code !== "unauthenticated") throw error;
    storedKey.forget();
    return { wasRefused: true };
  }
}

function App() {
  const [signOuts, setSignOuts] = useState(0);
  const session = useLoad(findIdentity, { subject: String(signOuts) });
  const isSignedIn = Boolean(session.value?.identity);
  useEffect(() => {
    if (!isSignedIn) return;
    addEventListener(KEY_REFUSED, session.reload, { once: true });
    return () => removeEventListener(KEY_REFUSED, session.reload);
  }, [isSignedIn, session.reload]);
  const signOut = () => {
    endSession();
    setSignOuts(signOuts + 1);
  };
  if (!session.value) return html`<main class="gate">${loaded(session, () => null)}</main>`;
  const { identity, wasRefused = false } = session.value;
  if (!identity) return h(SignIn, { wasRefused, error: session.error, onKey: session.reload });
  return h(IdentityContext.Provider, { value: identity }, h(Shell, { signOut }));
}

render(h(App, null), /** @type {HTMLElement} */ (document.getElementById("app")));
