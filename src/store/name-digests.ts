import { createHmac } from "node:crypto";
import { foldName } from "../policy/quorum.ts";
import { sharedSecret } from "./secrets.ts";
import type { Store } from "./store.ts";

/**
 * People's names are content, so an index holds them only as keyed digests. These serve lists and decide nothing, so a
 * secret that cannot be read gives no function, and holds up no run.
 */
export async function nameDigestOf(store: Store): Promise<((name: string) => string) | undefined> {
  const secret = await sharedSecret(store, "people").catch(() => undefined);
  return secret === undefined
    ? undefined
    : (name) => createHmac("sha256", secret).update(foldName(name)).digest("base64url");
}
