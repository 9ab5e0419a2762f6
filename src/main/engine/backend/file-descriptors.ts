// A burst of connections can use up the process's file descriptors for a moment, so a writer keeps
// a few in reserve and retries.
import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import { retry } from "../../../shared/async/retry.js";
import { messageOf } from "../../../shared/errors.js";

const RETRY_MS = 20;
const MAX_WAIT_MS = 60_000;
/** A write may start a new log and a flush, which opens a table file, a blob file and their folder. */
const WRITE_DESCRIPTORS = 4;
const RESERVE_DESCRIPTORS = 3 * WRITE_DESCRIPTORS;

const reserve: number[] = [];
let writers = 0;

/** Node's messages name the code, and RocksDB's have only the system's text. */
export const isEmfile = (error: unknown): boolean =>
  /EMFILE|ENFILE|Too many open files/.test(messageOf(error));

/** Empties the list, and returns how many it closed. */
function closeAll(descriptors: number[]): number {
  for (const descriptor of descriptors) closeSync(descriptor);
  return descriptors.splice(0).length;
}

function take(count: number): number[] {
  const taken: number[] = [];
  try {
    while (taken.length < count) taken.push(openSync(devNull, "r"));
    return taken;
  } catch (error) {
    closeAll(taken);
    throw error;
  }
}

export function hasDescriptors(count: number): boolean {
  try {
    closeAll(take(count));
    return true;
  } catch (error) {
    return !isEmfile(error);
  }
}

function refill(): void {
  if (writers > 0 && reserve.length === 0 && hasDescriptors(2 * RESERVE_DESCRIPTORS))
    reserve.push(...take(RESERVE_DESCRIPTORS));
}

/** Reserves some file descriptors until the returned function is called. */
export function reserveDescriptors(): () => void {
  writers++;
  refill();
  return () => {
    if (--writers === 0) closeAll(reserve);
  };
}

/** Repeats `attempt` while it fails because no file descriptor is free. */
export function retryOnEmfile<T>(attempt: () => T | Promise<T>): Promise<T> {
  const giveUpMs = performance.now() + MAX_WAIT_MS;
  const useReserveOrWait = (): number => (closeAll(reserve) > 0 ? 0 : RETRY_MS);
  const shouldRetry = (error: unknown): boolean => isEmfile(error) && performance.now() < giveUpMs;
  return retry(attempt, { backoff: useReserveOrWait, shouldRetry });
}

/** Waiting before a write is much cheaper than reopening RocksDB after one that failed. */
export function descriptorsForWrite(): Promise<void> {
  return retryOnEmfile(() => {
    refill();
    closeAll(take(WRITE_DESCRIPTORS));
  });
}
