import { Readable } from "node:stream";
import { run } from "../../src/cli/program.ts";

export interface CommandPlace {
  cwd: string;
  env?: Record<string, string>;
  stdin?: string | Buffer;
  /** Gets each piece of standard error as it is written. */
  onProgress?(text: string): void;
}

/** Runs a command line in this process. */
export async function command(argv: string[], { cwd, env = {}, stdin = "", onProgress }: CommandPlace) {
  let [out, err] = ["", ""];
  const code = await run(argv, {
    cwd,
    env,
    stdin: Readable.from([Buffer.from(stdin)]),
    stdout(text) {
      out += text;
    },
    stderr(text) {
      err += text;
      onProgress?.(text);
    },
  });
  return { code, out, err, json: argv.includes("--json") ? JSON.parse(out) : undefined };
}
