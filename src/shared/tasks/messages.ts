import type { Root } from "../bytes.js";
import type { SerializedError } from "../errors.js";
import type { Frontier } from "../merkle/incremental-root.js";
import type { ChainConstants } from "../merkle/roots.js";

/** What a worker learns once, when it starts. */
export interface WorkerSetup {
  readonly constants: ChainConstants;
  readonly verifierUrl: string | undefined;
}

/** The first block of a task that failed. */
export interface TaskFailure {
  readonly index: number;
  readonly error: SerializedError;
}

/** Frames become `SignedBlock`s and their roots in the slab. */
export interface DecodeTask {
  readonly slab: SharedArrayBuffer;
  /** Where the frames lie. */
  readonly buffers: readonly SharedArrayBuffer[];
  /** The chunks, as `packDecodeTask` lists them. */
  readonly positions: Int32Array;
}

/** Values in shared memory, as `packValues` lists them. */
export interface SharedValues {
  readonly buffer: SharedArrayBuffer;
  readonly positions: Int32Array;
}

/** Blocks become response chunks, end to end in `target`. */
export interface FrameBlocksTask {
  readonly target: SharedArrayBuffer;
  /** All that comes before each block's proof, end to end. */
  readonly starts: Uint8Array;
  readonly startBytes: readonly number[];
  readonly proofs: SharedValues;
}

/** Post-states packed by `packPostStates`. */
export interface CheckRootsTask {
  readonly packed: Uint8Array;
  readonly historyBytes: number;
}

export interface VerifyBlockTask {
  readonly slab: SharedArrayBuffer;
  readonly recordAt: number;
}

export interface VerifyVoteTask {
  readonly kind: "aggregate" | "attestation";
  readonly voters: Uint8Array;
  readonly data: Uint8Array;
  readonly proof: Uint8Array;
}

/** The rows of a stored state, which the task only reads. */
export interface HashStateTask {
  /** A `State` of up to 10 MB. */
  readonly snapshot: Uint8Array;
  /** Absent if the snapshot is the block's own. */
  readonly since: SinceSnapshot | undefined;
}

/** What leads from an ancestor's snapshot to a block's state. */
export interface SinceSnapshot {
  readonly header: Uint8Array;
  readonly diff: Uint8Array;
  /** Of the blocks from the snapshot's up to this one. */
  readonly slots: Uint32Array;
  /** The hex digits of their roots: one string crosses to a worker far faster than a thousand. */
  readonly roots: string;
}

export interface RebuiltState {
  /** The `State`. It has its memory to itself, which moves from the worker to the caller. */
  readonly bytes: Uint8Array;
  readonly frontier: Frontier;
  readonly root: Root;
}

/** Each kind of task, with its input and its result. */
export interface Tasks {
  start(task: null): null;
  collectSharedMemory(task: null): Promise<void>;
  decode(task: DecodeTask): TaskFailure | undefined;
  checkRoots(task: CheckRootsTask): TaskFailure | undefined;
  verifyBlock(task: VerifyBlockTask): Promise<boolean>;
  verifyVote(task: VerifyVoteTask): Promise<boolean>;
  checksums(task: SharedValues): number[];
  frameBlocks(task: FrameBlocksTask): number[];
  hashState(task: HashStateTask): RebuiltState;
  rootOfState(task: HashStateTask): { root: Root };
}

export type TaskKind = keyof Tasks;
export type TaskInput<Kind extends TaskKind> = Parameters<Tasks[Kind]>[0];
export type TaskResult<Kind extends TaskKind> = Awaited<ReturnType<Tasks[Kind]>>;

export interface TaskRequest<Kind extends TaskKind = TaskKind> {
  readonly kind: Kind;
  readonly input: TaskInput<Kind>;
}

export type TaskReply<Kind extends TaskKind = TaskKind> =
  | { readonly result: TaskResult<Kind>; readonly elapsedMs: number }
  | { readonly error: SerializedError };

/** The memory that crosses with a reply, where a copy would cost too much. */
export function movedMemory(reply: TaskReply): ArrayBuffer[] {
  const result = "result" in reply && reply.result;
  return result instanceof Object && "bytes" in result ? [result.bytes.buffer as ArrayBuffer] : [];
}
