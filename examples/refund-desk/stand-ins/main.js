import { startStandIns } from "./server.js";

const port = process.argv[2] ?? "8900";
try {
  const { url } = await startStandIns(Number(port), console.log);
  console.log(`The stand-ins are at ${url}. Each payment and each mail is printed here.`);
} catch (error) {
  console.error(`The stand-ins cannot listen on port ${port} (${error}). Give another port as the argument.`);
  process.exitCode = 1;
}
