/** A reading is taken at most this long before the call that holds it. */
export const CLOCK_WINDOW_MS = 5000;

const TIME =
  /(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?|(?<![\d.])\d{10}(?:\d{3})?(?:\.\d+)?(?!\d))/;

/** When a piece of code could have read the clock, and what it had from other sources. */
export interface Clock {
  /** Both are in epoch milliseconds. */
  from: number;
  to: number;
  isFromElsewhere(text: string): boolean;
}

/** The moments that a written time may stand for. A time with no zone may be local or UTC. */
function momentsOf(time: string): { starts: number[]; lengthMs: number } {
  if (/^\d{13}/.test(time)) return { starts: [Number(time)], lengthMs: 1 };
  if (/^\d{10}/.test(time)) return { starts: [Number(time) * 1000], lengthMs: 1000 };
  return {
    starts: [Date.parse(time), Date.parse(`${time}Z`)],
    lengthMs: /:\d\d:\d\d/.test(time.slice(0, 19)) ? 1000 : 60_000,
  };
}

function isReading(time: string, clock: Clock): boolean {
  const { starts, lengthMs } = momentsOf(time);
  // A time that was rounded, rather than cut, may lie a little after the call.
  const isInWindow = (start: number) => start + lengthMs > clock.from && start - lengthMs / 2 <= clock.to;
  return starts.some(isInWindow) && !clock.isFromElsewhere(time);
}

/** Whether two texts differ only where each holds a reading of its own clock. */
export function isSameButForClock(first: string, firstClock: Clock, second: string, secondClock: Clock): boolean {
  if (first === second) return true;
  // Splitting on a capturing group puts the times at the odd indexes.
  const [left, right] = [first.split(TIME), second.split(TIME)];
  if (left.length !== right.length) return false;
  return left.every((part, index) => {
    const other = right[index] ?? "";
    return part === other || (index % 2 === 1 && isReading(part, firstClock) && isReading(other, secondClock));
  });
}

export function withoutClockReadings(text: string, clock: Clock): string {
  return text
    .split(TIME)
    .map((part, index) => (index % 2 === 1 && isReading(part, clock) ? "<clock>" : part))
    .join("");
}
