const RealDate = Date;
let aheadMs = 0;

/**
 * Moves this process's clock forward, and the embedded database's with it, since that reads `Date` too. So the story
 * can pass four hours with the registry as it is.
 */
export function moveClock(ms: number): void {
  aheadMs += ms;
  const now = () => RealDate.now() + aheadMs;
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [now()], newTarget),
    get: (target, key) => (key === "now" ? now : Reflect.get(target, key)),
  });
}

export function resetClock(): void {
  aheadMs = 0;
  globalThis.Date = RealDate;
}
