// Preloaded with --expose-gc. On SIGUSR2 it collects garbage and prints what is left.
process.on("SIGUSR2", () => {
  globalThis.gc();
  console.log(JSON.stringify({ heapUsed: process.memoryUsage().heapUsed }));
});
