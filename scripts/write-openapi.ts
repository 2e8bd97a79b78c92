// Writes openapi.yaml as the service itself serves it.
import { writeFileSync } from "node:fs";
import { startService } from "../src/service/start-service.ts";
import { loadSettings } from "../src/settings/load.ts";

const settings = loadSettings({ PORT: "0", LOG_LEVEL: "silent" }, import.meta.dirname);
const service = await startService({ ...settings, dataDir: ":memory:" });
try {
  const reply = await fetch(`${service.url}/openapi.yaml`);
  if (!reply.ok) throw new Error(await reply.text());
  writeFileSync(new URL("../openapi.yaml", import.meta.url), await reply.text());
} finally {
  await service.stop();
}
