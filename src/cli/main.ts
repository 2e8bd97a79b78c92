import { run } from "./program.ts";

const { stdout, stderr } = process;
for (const stream of [stdout, stderr]) {
  // A reader that has had enough, as `head` has, is no error.
  stream.on("error", (error: NodeJS.ErrnoException) => error.code === "EPIPE" || process.exit(1));
}

const code = await run(process.argv.slice(2), {
  env: process.env,
  cwd: process.cwd(),
  stdin: { [Symbol.asyncIterator]: () => process.stdin[Symbol.asyncIterator]() },
  stdout: (text) => stdout.write(text),
  stderr: (text) => stderr.write(text),
});

// A user's module may hold the process open, so it is ended, but only once a slow pipe has taken everything.
await Promise.all([stdout, stderr].map((stream) => new Promise((resolve) => stream.write("", resolve))));
process.exit(code);
