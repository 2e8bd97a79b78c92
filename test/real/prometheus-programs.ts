import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { findProgram, PATH_FOLDERS } from "../support/server-process.ts";
import { installOnce, prerequisite, run } from "./peers.ts";

/**
 * The path of one of Prometheus's programs: the one on PATH, or else Debian 12's, as conda-forge has no `promtool`.
 * The package is only unpacked, which needs no root and starts no daemon.
 */
export async function prometheusProgram(name: "prometheus" | "promtool"): Promise<string> {
  const onPath = findProgram(name, PATH_FOLDERS);
  if (onPath) return onPath;
  const folder = await installOnce("prometheus-debian", async (cwd) => {
    const hint = "It fetches Prometheus. Or put prometheus and promtool on PATH: see prometheus.io/download.";
    mkdirSync(cwd);
    await run(prerequisite("apt-get", hint), ["download", "prometheus"], { cwd });
    await run(prerequisite("dpkg-deb", hint), ["--extract", ...readdirSync(cwd), "."], { cwd });
  });
  return join(folder, "usr", "bin", name);
}
