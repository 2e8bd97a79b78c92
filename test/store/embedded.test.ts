import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { DatabaseUnavailable } from "../../src/store/database.ts";
import { eventually, openWith } from "../support/store.ts";

const HOLDER = fileURLToPath(new URL("../support/embedded-holder.ts", import.meta.url));

function startHolder(dataDir: string) {
  const child = spawn(process.execPath, ["--import", "tsx", HOLDER, dataDir], { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  async function kill() {
    child.kill("SIGKILL");
    await exited;
  }
  onTestFinished(kill);
  return { written: once(child.stdout, "data"), kill };
}

test("a folder survives a kill while it is made and one after, and has one user at a time", {
  timeout: 180_000,
}, async () => {
  const dataDir = await mkdtemp(join(tmpdir(), "synedrix-embedded-"));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  const first = startHolder(dataDir);
  await eventually(() => expect(existsSync(join(dataDir, "postgres", "PG_VERSION"))).toBe(true));
  await first.kill();

  const second = startHolder(dataDir);
  await second.written;
  await expect(openWith({ dataDir })).rejects.toThrow(/in use by another process/);
  await second.kill();

  const database = await openWith({ dataDir });
  expect(await database.query("select note from notes")).toEqual([{ note: "kept" }]);
  await database.close();
  await expect(database.query("select 1")).rejects.toThrow(DatabaseUnavailable);
  expect(existsSync(join(dataDir, "lock"))).toBe(false);
});

test("a DATA_DIR that cannot be a folder is named", async () => {
  await expect(openWith({ dataDir: HOLDER })).rejects.toThrow(/embedded-holder.ts cannot be opened.*DATA_DIR/);
});
