// Opens the embedded database in the folder it is given, writes a row, says so, and waits to be killed.
import { pino } from "pino";
import { openEmbedded } from "../../src/store/embedded.ts";

const database = await openEmbedded(process.argv[2] as string, pino({ level: "silent" }));
await database.query("create table notes as select 'kept' as note");
process.stdout.write("written");
process.stdin.resume();
