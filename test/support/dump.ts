import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { inflateSync } from "node:zlib";
import { hasPostgres, postgresBin } from "./postgres.ts";

const pgDump = postgresBin("pg_dump");
const MAX_DUMP_BYTES = 2 ** 28;

export const canDump = hasPostgres && pgDump !== undefined;

function readable(bytes: Buffer): string {
  try {
    return inflateSync(bytes.subarray(1)).toString();
  } catch {
    return bytes.toString();
  }
}

/** All that someone with `pg_dump`'s output and no key can read: binary values are decoded and inflated. */
export async function readableDump(databaseUrl = ""): Promise<string> {
  const { stdout } = await promisify(execFile)(pgDump ?? "", [databaseUrl], { maxBuffer: MAX_DUMP_BYTES });
  return stdout.replace(/\\\\x([0-9a-f]+)/g, (_value, hex) => readable(Buffer.from(hex, "hex")));
}
