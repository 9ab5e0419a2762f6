import type { Root } from "../bytes.js";
import type { ErrorCode } from "../errors.js";
import type { Frontier } from "../merkle/frontier.js";
import type { ChainConstants } from "../merkle/roots.js";

/** What a worker learns once, when it starts. */
export interface WorkerSetup {
  readonly constants: ChainConstants;
  readonly verifierUrl: string | undefined;
}

/** An error as data, since a class does not survive the trip between threads. */
export interface TaskFailure {
  /** The position, within the task, of the block that failed. */
  readonly index: number;
  readonly code: ErrorCode;
  readonly message: string;
}

/** Frames become `SignedBlock`s and their roots, all inside the slab. */
export interface DecodeTask {
  readonly slab: SharedArrayBuffer;
  /** For each chunk: the start and end of its frames, and the position of its block record. */
  readonly positions: Int32Array;
}

/** Post-states packed by `packPostStates`. */
export interface CheckRootsTask {
  readonly packed: Uint8Array;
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

export interface HashStateTask {
  /** A `State` of up to 10 MB that has its memory to itself. It moves to the worker and back. */
  readonly moved: Uint8Array;
}

export interface RebuiltState {
  readonly bytes: Uint8Array;
  readonly frontier: Frontier;
  readonly root: Root;
}

/** Each kind of task, with its input and its result. */
export interface Tasks {
  start(task: null): null;
  decode(task: DecodeTask): TaskFailure | undefined;
  checkRoots(task: CheckRootsTask): TaskFailure | undefined;
  verifyBlock(task: VerifyBlockTask): Promise<boolean>;
  verifyVote(task: VerifyVoteTask): Promise<boolean>;
  hashState(task: HashStateTask): RebuiltState;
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
  | { readonly error: Omit<TaskFailure, "index"> };

/** The memory that crosses with a request and its reply, where a copy would cost too much. */
export function movedMemory({ input }: TaskRequest): ArrayBuffer[] {
  return input && "moved" in input ? [input.moved.buffer as ArrayBuffer] : [];
}
