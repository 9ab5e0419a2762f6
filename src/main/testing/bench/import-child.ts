// Imports in a process of its own, so that its memory is that of the import alone.

import { messageOf } from "../../../shared/errors.js";
import { openDatabase } from "../../database/open-database.js";
import type { OpenOptions } from "../../database/options.js";
import { type BenchChain, importAll, responseOf } from "./bench-chain.js";

export interface ChildJob {
  readonly chain: BenchChain;
  readonly options: OpenOptions;
}

/** The peak that the system reports would start at that of the parent, so the memory is sampled. */
const SAMPLE_MS = 2;

async function peakBytesOf({ chain, options }: ChildJob): Promise<number> {
  let peakBytes = 0;
  const sample = (): void => {
    peakBytes = Math.max(peakBytes, process.memoryUsage.rss());
  };
  const sampler = setInterval(sample, SAMPLE_MS);
  const db = await openDatabase({ ...chain.start, ...options });
  try {
    await importAll(db, responseOf(chain, 0, chain.ends.length));
    sample();
    return peakBytes;
  } finally {
    clearInterval(sampler);
    await db.close();
  }
}

process.once("message", async (job: ChildJob) => {
  const answer = await peakBytesOf(job).catch(messageOf);
  process.send?.(answer, () => process.disconnect());
});
