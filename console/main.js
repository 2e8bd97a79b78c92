/** @import { Identity } from "./types.d.ts" */
/** @import { Gate } from "./sign-in.js" */
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { api } from "./api/calls.js";
import { returnFromProvider } from "./api/provider.js";
import { asApiError, KEY_REFUSED } from "./api/request.js";
import { beginSession, endSession, storedKey } from "./api/session.js";
import { Shell } from "./shell.js";
import { SignIn } from "./sign-in.js";
import { useLoad } from "./ui/hooks.js";
import { h, html } from "./ui/html.js";
import { IdentityContext } from "./ui/identity.js";
import { loaded } from "./ui/parts.js";

/** @returns {Promise<{ identity?: Identity } & Gate>} */
async function findIdentity() {
  const error = await returnFromProvider().then(() => undefined, asApiError);
  const access = async () => (await fetch("access.json")).json();
  if (!storedKey.get()) {
    const { needs_key: needsKey, sign_in: hasProvider } = await access();
    if (needsKey) return { hasProvider, error };
  }
  try {
    const identity = await api.whoami();
    beginSession(JSON.stringify([identity.tenant, identity.key, identity.person]));
    return { identity };
  } catch (thrown) {
    const refusal = asApiError(thrown);
    if (refusal.isPassing) throw refusal;
    storedKey.forget();
    const hasProvider = (await access()).sign_in;
    if (refusal.code !== "unauthenticated") return { hasProvider, error: refusal };
    return { hasProvider, error, refused: storedKey.isToken() ? "token" : "key" };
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
  const { identity, ...gate } = session.value;
  if (!identity)
    return h(SignIn, {
      ...gate,
      error: session.error ?? gate.error,
      hasSignedOut: signOuts > 0,
      onKey: session.reload,
    });
  return h(IdentityContext.Provider, { value: identity }, h(Shell, { signOut }));
}

render(h(App, null), /** @type {HTMLElement} */ (document.getElementById("app")));
