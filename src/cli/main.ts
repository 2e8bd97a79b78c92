import { Command } from "commander";
import { ConfigurationError } from "../contract/errors.ts";

const program = new Command("synedrix-runtime");
program.command("serve").action(async () => (await import("./serve.ts")).serve());

try {
  await program.parseAsync();
  process.exit();
} catch (error) {
  console.error(error instanceof ConfigurationError ? error.message : error);
  process.exit(1);
}
