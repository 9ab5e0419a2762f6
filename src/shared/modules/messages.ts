import type { ProxyMarked } from "comlink";
import type { BlockRef, Root } from "../bytes.js";
import type { SlotTiming } from "../clock.js";
import type { ModuleBlock, ModuleConfig } from "./events.js";
import type { StoreSummary } from "./store/lmdb-file.js";
import type { StoreSnapshot } from "./store/snapshot.js";
import type { Compaction } from "./store/store-writer.js";
import type { Cursor, LocalStore } from "./store/types.js";
import type { UndoEntry } from "./store/undo-record.js";
import type { Changes } from "./store/write-buffer.js";

export interface Manifest {
  readonly name: string;
  /** An absolute path. */
  readonly entry: string;
  readonly reverts: "manual" | "automatic";
  /** Whether the manifest leaves `reverts` out. */
  readonly isRevertsDefault: boolean;
  readonly start: "anchor" | "oldest" | number;
  readonly gaps: "wait" | "skip";
  readonly maxStateBytes: number;
  readonly maxUndoBytes: number;
  readonly callTimeoutMs: number;
  readonly maxMemoryMb: number;
  readonly maxFailures: number;
  readonly config: ModuleConfig;
}

export interface EncodedBlockEvent extends BlockRef, Pick<ModuleBlock, "justified" | "finalized"> {
  readonly type: "block-applied" | "block-reverted";
  readonly header: Uint8Array;
  readonly body: Uint8Array;
}

/** An event on its way to a module, its block still as SSZ. */
export type EncodedEvent = EncodedBlockEvent | (BlockRef & { readonly type: "finalized" });

export type Call = EncodedEvent | (BlockRef & { readonly type: "init" });

/** A module that is loaded, from JavaScript or WebAssembly. */
export type LoadedModule = (call: Call, store: LocalStore) => unknown;

/** The first `completed` calls succeeded, and their writes wait to be committed. */
export interface CallResults {
  readonly completed: number;
  /** If the module's process died, its call can lie beyond those completed. */
  readonly failure?: { readonly call: number; readonly cause: string };
}

export interface CallWrites extends CallResults {
  readonly changes: Changes;
  /** With automatic undo, what each completed call overwrote. */
  readonly replaced: readonly Uint8Array[];
}

/** What a module's process does for its store's thread. */
export interface ModuleProcessApi {
  load(manifest: Manifest, timing: SlotTiming): Promise<void>;
  run(calls: readonly Call[], usedBytes: number): Promise<CallWrites>;
  forgetReads(): void;
}

/** What the main thread does for a module's process. */
export interface ModuleServices {
  log(level: "info" | "warn", text: string): void;
  state(block: Root): Promise<Uint8Array | undefined>;
  validators(): Uint8Array;
}

/** For each completed call, where its writes belong among the undo records. */
export type UndoMarks = readonly Omit<UndoEntry, "replaced">[];

export interface Undone {
  readonly summary: StoreSummary;
  readonly undidInit: boolean;
}

export interface ProcessEnd {
  readonly cause: string;
  /** Present if the end has changed the store, which then notes lost writes. */
  readonly summary?: StoreSummary;
}

/** One process of a module, as its store's thread offers it to the main thread. */
export interface ModuleInstanceApi {
  load(timing: SlotTiming): Promise<void>;
  run(calls: readonly Call[]): Promise<CallResults>;
  /** Commits the writes of the last `run`. */
  commit(cursor: Cursor, marks: UndoMarks | undefined): Promise<StoreSummary>;
  undo(blocks: number): Promise<Undone>;
  /** Resolves once the process has gone. */
  death(): Promise<ProcessEnd>;
  end(): Promise<void>;
}

export interface StoreThreadApi {
  open(path: string, services: ModuleServices): Promise<StoreSummary>;
  spawn(manifest: Manifest): ModuleInstanceApi & ProxyMarked;
  cursorBefore(blocks: number): Promise<Cursor>;
  noteError(error: string): Promise<StoreSummary>;
  snapshot(): Promise<StoreSnapshot & ProxyMarked>;
  backup(destination: string): Promise<void>;
  compact(): Promise<Compaction>;
  close(): Promise<void>;
}

// The pipe over which a module's process asks its store's thread and blocks for the answer.
// A request is one line of JSON. An answer is a length in 4 bytes, its kind in 1, and its bytes.
/** After the three standard streams and Node's own channel. */
export const PIPE_DESCRIPTOR = 4;

export const ANSWER_HEADER_BYTES = 5;
export const ANSWER = { value: 0, absent: 1, error: 2 } as const;

export type ReadRequest =
  | { readonly type: "get"; readonly key: string }
  | {
      readonly type: "keys";
      readonly prefix: string;
      readonly after: string;
      readonly limit: number;
    }
  | { readonly type: "state"; readonly block: Root }
  | { readonly type: "validators" };

/** A call that used its store after its writes were handed over. */
export interface LostCall {
  readonly type: string;
  readonly slot: number;
}

/** These get no answer. They outlive a process that dies in its next instruction. */
export type Notification =
  | { readonly type: "calling"; readonly call: number }
  | { readonly type: "returning" }
  | { readonly type: "dying"; readonly cause: string; readonly lostCall?: LostCall };

/** V8's words, which the watchdog uses too. */
export const OUT_OF_MEMORY = "JavaScript heap out of memory";
