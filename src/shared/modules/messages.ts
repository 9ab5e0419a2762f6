import type { MessagePort } from "node:worker_threads";
import type { BlockRef } from "../bytes.js";
import { type ErrorCode, messageOf, VerityError } from "../errors.js";
import type { Progress, StoreSummary } from "../module-store/lmdb-file.js";
import type { Compaction } from "../module-store/store-writer.js";
import type { Changes } from "../module-store/write-buffer.js";
import type { ModuleConfig } from "./events.js";

export interface Manifest {
  readonly name: string;
  /** An absolute path. */
  readonly entry: string;
  readonly maxStateBytes: number;
  readonly callTimeoutMs: number;
  readonly maxMemoryMb: number;
  readonly maxFailures: number;
  readonly config: ModuleConfig;
}

/** An event between threads, its block still as SSZ. */
export type EncodedEvent = BlockRef &
  (
    | { readonly type: "finalized" }
    | {
        readonly type: "block-applied" | "block-reverted";
        readonly header: Uint8Array;
        readonly body: Uint8Array;
      }
  );

/** The first `completed` calls succeeded and wrote `changes`; `failure` is that of the next. */
export interface CallResults {
  readonly completed: number;
  readonly changes: Changes;
  readonly failure?: string;
}

/** The line over which a module's thread reads committed state and waits for the answer. */
export interface ReadLine {
  readonly port: MessagePort;
  readonly answered: Int32Array;
}

export interface ReadRequest {
  readonly method: "get" | "listKeys";
  readonly text: string;
}

export interface ModuleThreadData {
  readonly manifest: Manifest;
  readonly usedBytes: number;
  readonly reads: ReadLine;
  readonly callClock: SharedArrayBuffer;
}

export interface ModuleThreadApi {
  load(): Promise<void>;
  init(): Promise<CallResults>;
  deliver(events: readonly EncodedEvent[]): Promise<CallResults>;
}

/** A result whose error keeps its code, which Comlink would drop. */
export type Outcome<T> = { value: T } | { code: ErrorCode; message: string };

export interface StoreThreadApi {
  open(path: string): Promise<Outcome<StoreSummary>>;
  serveReads(line: ReadLine): void;
  commit(changes: Changes, progress: Progress): Promise<Outcome<StoreSummary>>;
  backup(destination: string): Promise<Outcome<void>>;
  compact(): Promise<Outcome<Compaction>>;
  close(): Promise<void>;
}

export async function outcomeOf<T>(work: () => T | Promise<T>): Promise<Outcome<T>> {
  try {
    return { value: await work() };
  } catch (error) {
    const code = error instanceof VerityError ? error.code : "IO_ERROR";
    return { code, message: messageOf(error) };
  }
}

export function unwrap<T>(outcome: Outcome<T>): T {
  if ("value" in outcome) return outcome.value;
  throw new VerityError(outcome.code, outcome.message);
}
