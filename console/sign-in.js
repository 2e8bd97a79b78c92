import { useState } from "preact/hooks";
import { leaveForProvider } from "./api/provider.js";
import { ApiError } from "./api/request.js";
import { storedKey } from "./api/session.js";
import { textField } from "./ui/fields.js";
import { useSubmit } from "./ui/hooks.js";
import { html } from "./ui/html.js";
import { folded, notice, refusal } from "./ui/parts.js";

const MAX_KEY_LENGTH = 4096;
const FITS_A_HEADER = /^[ -~]+$/;
const EXPIRED = "Your session has ended. Sign in again to go on where you were. What you had typed is kept.";

/** @typedef {{ hasProvider?: boolean, refused?: "key" | "token", error?: ApiError }} Gate */

/** @param {Gate & { hasSignedOut: boolean, onKey: () => unknown }} props */
export function SignIn({ hasProvider, refused, error, hasSignedOut, onKey }) {
  const [key, setKey] = useState("");
  const provider = useSubmit(() => leaveForProvider(hasSignedOut));
  const form = useSubmit(async () => {
    if (!FITS_A_HEADER.test(key.trim()))
      throw new ApiError("invalid_request", "A key has only plain letters, digits and punctuation. Paste it again.");
    storedKey.set(key.trim());
    await onKey();
  });
  const unknown =
    refused === "key" && !form.isBusy && notice("bad", "That key is not known here. Check it, or ask for a new one.");
  const keyForm = html`<form class="stack" onSubmit=${form.submit}>
    ${textField("API key", key, setKey, { type: "password", required: true, autofocus: !hasProvider, autocomplete: "off", maxlength: MAX_KEY_LENGTH })}
    ${refusal(form.error ?? (hasProvider ? undefined : error)) ?? unknown}
    <button class=${hasProvider ? "" : "primary"} aria-busy=${form.isBusy}>Continue</button>
  </form>`;
  const signIn = html`
    ${refusal(provider.error ?? error) ?? (refused === "token" && notice("wait", EXPIRED))}
    <button type="button" class="primary" autofocus aria-busy=${provider.isBusy} onClick=${provider.submit}>Sign in</button>
    ${folded("Use an API key", keyForm, refused === "key")}`;
  const lead = hasProvider
    ? "Sign in with your organization's account. The session ends when you close this tab."
    : "This service needs an API key. It is kept in this tab only, until you close it.";
  return html`<main class="gate">
    <div class="card stack">
      <img src="icon.svg" alt="" width="40" height="40" />
      <div><h1>Synedrix console</h1><p class="muted">${lead}</p></div>
      ${hasProvider ? signIn : keyForm}
    </div>
  </main>`;
}
