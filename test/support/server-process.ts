import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";

export const PATH_FOLDERS = (process.env.PATH ?? "").split(delimiter);

export function findProgram(name: string, folders: string[]): string | undefined {
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Spawn options for a server with a temporary folder of its own. PostgreSQL and PgBouncer refuse to run as root. */
export function serverHome(prefix: string): { cwd: string; uid?: number; gid?: number } {
  const cwd = mkdtempSync(join(tmpdir(), prefix));
  if (process.getuid?.() !== 0) return { cwd };
  const idOfNobody = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  const [uid, gid] = [idOfNobody("-u"), idOfNobody("-g")];
  chownSync(cwd, uid, gid);
  return { cwd, uid, gid };
}
