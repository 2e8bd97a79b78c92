import { spawn } from "node:child_process";
import { once } from "node:events";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { hasPostgres } from "./postgres.ts";
import { findProgram, freePort, PATH_FOLDERS, serverHome } from "./server-process.ts";

const program = findProgram("pgbouncer", [...PATH_FOLDERS, "/usr/sbin"]);

/** True under REQUIRE_POSTGRES=1 whatever is installed, so that the tests fail there and are not skipped. */
export const hasPgBouncer = (hasPostgres && program !== undefined) || process.env.REQUIRE_POSTGRES === "1";

/** A pooler in transaction mode in front of the server at `url`. */
export async function startPgBouncer(url: string): Promise<{ url: string; stop(): Promise<void> }> {
  if (!program) throw new Error("pgbouncer was not found. Install it.");
  const server = new URL(url);
  const home = serverHome("synedrix-pgbouncer-");
  const port = await freePort();
  const password = server.password && `password='${decodeURIComponent(server.password)}'`;
  const configuration = `[databases]
* = host=${server.hostname} port=${server.port || 5432} user=${server.username} ${password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 5
max_client_conn = 400
server_round_robin = 1
`;
  await writeFile(join(home.cwd, "pgbouncer.ini"), configuration);
  const child = spawn(program, ["pgbouncer.ini"], { ...home, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  await new Promise<void>((resolve, reject) => {
    let log = "";
    child.stderr.on("data", function awaitStart(chunk) {
      log += chunk;
      if (!log.includes("process up")) return;
      child.stderr.off("data", awaitStart).resume();
      resolve();
    });
    exited.then(() => reject(new Error(`PgBouncer did not start:\n${log}`)), reject);
  });
  return {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${port}`, search: "" }).href,
    async stop() {
      child.kill("SIGKILL");
      await exited;
      await rm(home.cwd, { recursive: true, force: true });
    },
  };
}
