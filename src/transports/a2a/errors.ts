import { A2A_ERROR_CODE, JsonRpcRequestMalformedError } from "@a2a-js/sdk/errors";
import { REFUSAL_STATUS, Refusal } from "../../contract/errors.ts";
import { REFUSED } from "../json-rpc.ts";

export function invalid(path: string, message: string): Refusal {
  return Refusal.ofFields("invalid_request", [{ path, message }]);
}

/** What is wrong with the key or the service, and not with the message, keeps the status that proxies and retries go by. */
export function httpStatusOf({ code }: Refusal): number {
  const status = REFUSAL_STATUS[code];
  return status === 403 || status === 429 || status >= 500 ? status : 200;
}

function rpcCodeOf({ code }: Refusal): number {
  const status = REFUSAL_STATUS[code];
  if (code === "not_found") return A2A_ERROR_CODE.TASK_NOT_FOUND;
  if (status >= 500) return A2A_ERROR_CODE.INTERNAL_ERROR;
  return status === 403 || status === 409 || status === 429 ? REFUSED : A2A_ERROR_CODE.INVALID_PARAMS;
}

/** The SDK sends an error's details only if it is of one of its own classes. */
export class RefusedError extends JsonRpcRequestMalformedError {
  readonly #refusal: Refusal;

  constructor(refusal: Refusal) {
    super({ message: refusal.message, envelopeCode: rpcCodeOf(refusal) });
    this.#refusal = refusal;
  }

  override toErrorInfo() {
    const { code } = this.#refusal;
    const reason = code === "not_found" ? "TASK_NOT_FOUND" : code.toUpperCase();
    return { ...super.toErrorInfo(), reason, metadata: { code } };
  }
}
