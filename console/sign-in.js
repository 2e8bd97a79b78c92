import { useState } from "preact/hooks";
import { ApiError } from "./api/request.js";
import { storedKey } from "./api/session.js";
import { textField } from "./ui/fields.js";
import { useSubmit } from "./ui/hooks.js";
import { html } from "./ui/html.js";
import { notice, refusal } from "./ui/parts.js";

const MAX_KEY_LENGTH = 4096;
const FITS_A_HEADER = /^[ -~]+$/;

/** @param {{ wasRefused: boolean, error: ApiError | undefined, onKey: () => unknown }} props */
export function SignIn({ wasRefused, error, onKey }) {
  const [key, setKey] = useState("");
  const form = useSubmit(async () => {
    if (!FITS_A_HEADER.test(key.trim()))
      throw new ApiError("invalid_request", "A key has only plain letters, digits and punctuation. Paste it again.");
    storedKey.set(key.trim());
    await onKey();
  });
  const unknown =
    wasRefused && !form.isBusy && notice("bad", "That key is not known here. Check it, or ask for a new one.");
  return html`<main class="gate">
    <form class="card stack" onSubmit=${form.submit}>
      <img src="icon.svg" alt="" width="40" height="40" />
      <div><h1>Synedrix console</h1><p class="muted">This service needs an API key. It is kept in this tab only, until you close it.</p></div>
      ${textField("API key", key, setKey, { type: "password", required: true, autofocus: true, autocomplete: "off", maxlength: MAX_KEY_LENGTH })}
      ${refusal(form.error ?? error) ?? unknown}
      <button class="primary" aria-busy=${form.isBusy}>Continue</button>
    </form>
  </main>`;
}
