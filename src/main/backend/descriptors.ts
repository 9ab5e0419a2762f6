// A burst of connections can take a process's last file descriptor for a moment. That is no fault of
// the disk, so the store waits for it to pass.
import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode } from "../../shared/errors.js";

const RETRY_MS = 20;
const PATIENCE_MS = 60_000;
/** A flush opens a log, a table file, a blob file and their folder. */
const SPARE_DESCRIPTORS = 4;

/** Repeats `attempt` while it fails for want of a descriptor. */
export async function whenDescriptorsAllow<T>(attempt: () => T | Promise<T>): Promise<T> {
  const giveUpMs = performance.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      const isShortage = hasCode(error, "EMFILE") || hasCode(error, "ENFILE");
      if (!isShortage || performance.now() > giveUpMs) throw error;
      await sleep(RETRY_MS);
    }
  }
}

/** For work that cannot be repeated: RocksDB stops for good if it fails to open a file. */
export function spareDescriptors(): Promise<void> {
  return whenDescriptorsAllow(() => {
    const taken: number[] = [];
    try {
      while (taken.length < SPARE_DESCRIPTORS) taken.push(openSync(devNull, "r"));
    } finally {
      for (const descriptor of taken) closeSync(descriptor);
    }
  });
}
