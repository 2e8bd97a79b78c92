import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { demand, report, round } from "../support/figures.ts";
import type { Lab } from "../support/lab.ts";
import { runOnce } from "../support/load.ts";

/** The service starts on an empty folder for the embedded database, and ends one run. */
export async function firstStart(lab: Lab): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), "synedrix-data-"));
  try {
    const startedAt = performance.now();
    const product = await lab.product({ DATABASE_URL: "", DATA_DIR: folder });
    report("s until it listens", round((performance.now() - startedAt) / 1000));
    await runOnce(product);
    demand("peak resident MB", product.peakResidentMegabytes(), { atMost: 600 });
    await product.stop();
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
