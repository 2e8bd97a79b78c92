import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { constants, deflateSync, inflateSync } from "node:zlib";
import { ConfigurationError, Refusal } from "../contract/errors.ts";
import type { EncryptionKey } from "../settings/settings.ts";

export interface Codec {
  /**
   * `place` names the row, so that encrypted content cannot be moved to another.
   * The text is stored as UTF-8, which has no lone surrogates: pass `JSON.stringify`'s output, which escapes them.
   */
  seal(text: string, place: string): Buffer;
  open(sealed: Buffer, place: string): string;
  /** These two are for files, which are not compressed again. */
  sealBytes(bytes: Buffer, place: string): Buffer;
  openBytes(sealed: Buffer, place: string): Buffer;
  /** Whether it is stored as `seal` would store it now: under the first key, or in the clear when there is none. */
  isCurrent(sealed: Buffer): boolean;
}

// In the clear: format, payload. Encrypted: format, length of the key id, key id, nonce, payload, tag.
const FORMAT = { plain: 1, deflated: 2, encrypted: 3, deflatedEncrypted: 4 } as const;
const CIPHER = "aes-256-gcm";
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const MAX_KEY_ID_BYTES = 255;
/** All that `isCurrent` and `keyIdOf` need to see. */
export const MAX_HEADER_BYTES = 2 + MAX_KEY_ID_BYTES;
const DEFLATE_ABOVE_BYTES = 800;
/** Setting zlib up costs more than deflating a short text, so a text that fits this window gets small buffers. */
const SHORT_TEXT = { windowBits: 12, memLevel: 4, chunkSize: 4096, level: constants.Z_BEST_SPEED };
const LONG_TEXT = { level: constants.Z_BEST_SPEED };

export function createCodec(keys: EncryptionKey[]): Codec {
  if (keys.some(({ id }) => Buffer.byteLength(id) > MAX_KEY_ID_BYTES)) {
    throw new ConfigurationError(`ENCRYPTION_KEYS: a key id is longer than ${MAX_KEY_ID_BYTES} bytes. Shorten it.`);
  }
  const [writer] = keys;
  function seal(payload: Buffer, isDeflated: boolean, place: string): Buffer {
    if (writer) return encrypt(writer, isDeflated ? FORMAT.deflatedEncrypted : FORMAT.encrypted, payload, place);
    return Buffer.concat([Buffer.of(isDeflated ? FORMAT.deflated : FORMAT.plain), payload]);
  }
  function openBytes(sealed: Buffer, place: string): Buffer {
    switch (sealed[0]) {
      case FORMAT.plain:
        return sealed.subarray(1);
      case FORMAT.deflated:
        return inflate(sealed.subarray(1));
      case FORMAT.encrypted:
        return decrypt(keys, sealed, place);
      case FORMAT.deflatedEncrypted:
        return inflate(decrypt(keys, sealed, place));
      default:
        throw unreadable("has an unknown format. Upgrade this replica, or restore the row from a backup.");
    }
  }
  return {
    seal(text, place) {
      const plain = Buffer.from(text);
      const deflated = deflateIfSmaller(plain);
      return seal(deflated ?? plain, deflated !== undefined, place);
    },
    open: (sealed, place) => openBytes(sealed, place).toString(),
    sealBytes: (bytes, place) => seal(bytes, false, place),
    openBytes,
    isCurrent: (sealed) => keyIdOf(sealed) === writer?.id,
  };
}

/** Undefined for content in the clear. */
export function keyIdOf(sealed: Buffer): string | undefined {
  const isEncrypted = sealed[0] === FORMAT.encrypted || sealed[0] === FORMAT.deflatedEncrypted;
  return isEncrypted ? headerOf(sealed).keyId : undefined;
}

function headerOf(sealed: Buffer): { header: Buffer; keyId: string } {
  const header = sealed.subarray(0, 2 + (sealed[1] ?? 0));
  return { header, keyId: header.toString("utf8", 2) };
}

function encrypt({ id, key }: EncryptionKey, format: number, payload: Buffer, place: string): Buffer {
  const header = Buffer.concat([Buffer.of(format, Buffer.byteLength(id)), Buffer.from(id)]);
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce).setAAD(Buffer.concat([header, Buffer.from(place)]));
  return Buffer.concat([header, nonce, cipher.update(payload), cipher.final(), cipher.getAuthTag()]);
}

function decrypt(keys: EncryptionKey[], sealed: Buffer, place: string): Buffer {
  const { header, keyId } = headerOf(sealed);
  const named = `the key ${JSON.stringify(keyId)}`;
  const key = keys.find(({ id }) => id === keyId)?.key;
  if (!key) throw unreadable(`is encrypted under ${named}, which ENCRYPTION_KEYS lacks. Add that key to it.`);
  const payloadStart = header.length + NONCE_BYTES;
  try {
    const nonce = sealed.subarray(header.length, payloadStart);
    const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.concat([header, Buffer.from(place)])).setAuthTag(sealed.subarray(-TAG_BYTES));
    const payload = decipher.update(sealed.subarray(payloadStart, -TAG_BYTES));
    decipher.final();
    return payload;
  } catch {
    throw unreadable(
      `does not open under ${named}: the key has changed or the content is damaged. ` +
        "Put the original key back in ENCRYPTION_KEYS, or restore the row from a backup.",
    );
  }
}

function deflateIfSmaller(plain: Buffer): Buffer | undefined {
  if (plain.length <= DEFLATE_ABOVE_BYTES) return undefined;
  const deflated = deflateSync(plain, plain.length <= SHORT_TEXT.chunkSize ? SHORT_TEXT : LONG_TEXT);
  return deflated.length < plain.length ? deflated : undefined;
}

function inflate(deflated: Buffer): Buffer {
  try {
    return inflateSync(deflated);
  } catch {
    throw unreadable("is damaged. Restore the row from a backup.");
  }
}

export function unreadable(why: string): Refusal {
  return new Refusal("content_unreadable", `Stored content ${why}`);
}
