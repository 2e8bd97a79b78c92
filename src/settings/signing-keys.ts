import { createPrivateKey, createPublicKey } from "node:crypto";
import { quote } from "../contract/wording.ts";
import { decodeBase64, entriesOf, repeatIn } from "./keys.ts";
import type { SigningKey } from "./settings.ts";

const KEY_BYTES = 32;
/** RFC 8410: in PKCS #8, an Ed25519 private key is this header and then its 32 bytes. */
const PKCS8_HEADER = Buffer.from("302e020100300506032b657004220420", "hex");

function signingKey(entry: string, index: number): SigningKey {
  const [, id, isPublic, encoded = ""] = /^([\w.-]{1,64})\s*:\s*(public\s*:\s*)?(\S+)$/.exec(entry) ?? [];
  const bytes = decodeBase64(encoded);
  if (!id || bytes?.length !== KEY_BYTES) {
    throw new Error(
      `entry ${index + 1} must be an id, a colon and ${KEY_BYTES} bytes in base64: ` +
        "make one with `synedrix-runtime keygen signing`",
    );
  }
  if (isPublic) return { id, publicKey: bytes.toString("base64url") };
  const privateKey = createPrivateKey({ key: Buffer.concat([PKCS8_HEADER, bytes]), format: "der", type: "pkcs8" });
  const { x: publicKey = "" } = createPublicKey(privateKey).export({ format: "jwk" });
  return { id, publicKey, privateKey, secret: bytes.toString("base64") };
}

/** Each entry is `id:base64`, or `id:public:base64` for a retired key whose private half has been destroyed. */
export function signingKeys(text: string): SigningKey[] {
  const keys = entriesOf(text).map(signingKey);
  if (!keys[0]?.privateKey)
    throw new Error("begins with a public key, but the first key signs: put a private one first");
  const sameId = repeatIn(keys, (key) => key.id);
  if (sameId) throw new Error(`has two keys with the id ${quote(sameId.id)}: give each its own`);
  return keys;
}
