import { existsSync, openAsBlob } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { PGlite } from "@electric-sql/pglite";

// PGlite's `initdb` takes 600 MB more than the database ever does, and seconds. So the build runs it, once.

const FILE = fileURLToPath(new URL("../../dist/empty-cluster.tar.gz", import.meta.url));

/** Gives undefined in a checkout that has not been built, and PGlite then runs `initdb` itself. */
export async function readEmptyCluster(): Promise<Blob | undefined> {
  return existsSync(FILE) ? openAsBlob(FILE) : undefined;
}

export async function writeEmptyCluster(): Promise<void> {
  const engine = await PGlite.create();
  const archive = await engine.dumpDataDir("gzip");
  await engine.close();
  await writeFile(`${FILE}.part`, archive.stream());
  await rename(`${FILE}.part`, FILE);
}
