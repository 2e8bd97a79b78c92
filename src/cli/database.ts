import { ConfigurationError } from "../contract/errors.ts";
import { createRedactor } from "../policy/redaction.ts";
import { openMigratedDatabase } from "../service/database.ts";
import { loadSettings } from "../settings/load.ts";
import type { Settings } from "../settings/settings.ts";
import { createCodec } from "../store/codec.ts";
import { resealAll } from "../store/reseal.ts";
import { createLogger } from "../telemetry/logger.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { counted, type Terminal } from "./terminal.ts";

const PROGRESS_EVERY_MS = 2000;

function open(terminal: Terminal, settings: Settings) {
  const destination = { write: (line: string) => terminal.note(JSON.parse(line).msg) };
  const redactor = createRedactor(settings.secrets);
  const log = createLogger({ level: "info", mask: (line) => redactor.text(line), destination });
  return openMigratedDatabase(settings, log);
}

export async function migrateDatabase(terminal: Terminal): Promise<ExitCode> {
  const settings = loadSettings(terminal.host.env, terminal.host.cwd);
  const database = await open(terminal, settings);
  const rows = await database
    .query<{ name: string }>("select name from synedrix.migrations order by name")
    .finally(() => database.close());
  const which = settings.databaseUrl ? "The database" : `The embedded database in ${settings.dataDir}`;
  terminal.say(`${which} is up to date, at ${rows.at(-1)?.name}.`);
  terminal.data({
    database: settings.databaseUrl ? "postgresql" : "embedded",
    migrations: rows.map(({ name }) => name),
  });
  return EXIT.ok;
}

export async function rekey(terminal: Terminal): Promise<ExitCode> {
  const settings = loadSettings(terminal.host.env, terminal.host.cwd);
  const [key] = settings.encryptionKeys;
  if (!key) {
    const hint = `\`${terminal.command} keygen encryption\` makes a key. Put it first, before any old ones.`;
    throw new ConfigurationError(`ENCRYPTION_KEYS is not set. ${hint}`);
  }
  let toldAt = performance.now();
  const tell = (soFar: number) => {
    if (performance.now() - toldAt < PROGRESS_EVERY_MS) return;
    toldAt = performance.now();
    terminal.note(`${soFar} so far`);
  };
  const database = await open(terminal, settings);
  const codec = createCodec(settings.encryptionKeys);
  const { resealed } = await resealAll(database, codec, tell).finally(() => database.close());
  terminal.say(`Rewrote ${counted(resealed, "value")}. All content is now under the key ${key.id}.`);
  terminal.data({ key: key.id, resealed });
  return EXIT.ok;
}
