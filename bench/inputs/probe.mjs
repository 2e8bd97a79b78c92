// Preloaded with --expose-gc, on Linux. It goes by the main thread's processor time, which other programs do not add to.
import { appendFileSync, readFileSync } from "node:fs";

const TICK_MS = 5;
const SHORTEST_STALL_MS = 10;
const busyMs = () => Number(readFileSync("/proc/thread-self/schedstat", "utf8").split(" ")[0]) / 1e6;

let lastTick = busyMs();
setInterval(() => {
  const now = busyMs();
  if (now - lastTick >= SHORTEST_STALL_MS) appendFileSync(process.env.STALLS_FILE, `${now - lastTick}\n`);
  lastTick = now;
}, TICK_MS).unref();

// Buffers lie outside the heap, and count too. They are freed by the collection after the one that finds them dead.
process.on("SIGUSR2", () => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  console.log(JSON.stringify({ heapUsed: heapUsed + external }));
  lastTick = busyMs();
});
