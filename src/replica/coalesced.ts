/** Makes a function that starts `work` unless it is under way, in which case it runs once more afterwards. */
export function coalesced(work: () => Promise<void>, onError: (error: unknown) => void): () => void {
  let isRunning = false;
  let isWantedAgain = false;
  return async () => {
    isWantedAgain = true;
    if (isRunning) return;
    isRunning = true;
    while (isWantedAgain) {
      isWantedAgain = false;
      await work().catch(onError);
    }
    isRunning = false;
  };
}
