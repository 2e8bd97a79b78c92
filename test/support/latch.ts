/** A promise that a test resolves when it chooses, to hold a stand-in's answer back until then. */
export function latch() {
  let open = () => {};
  const opened = new Promise<undefined>((resolve) => {
    open = () => resolve(undefined);
  });
  return { opened, open };
}

/** An answer that never comes. */
export function silence(): Promise<never> {
  return new Promise(() => {});
}
