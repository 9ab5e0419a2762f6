import { copyOf } from "../bytes.js";
import { present, serializeError, VerityError } from "../errors.js";
import { collectSharedMemory } from "../threads/shared-memory.js";
import { RESPONSE_CODES } from "../wire/chunks.js";
import { crc32c, joinCrcs } from "../wire/crc.js";
import { frameChunk, plainChunkBytes } from "../wire/uncompressed-frames.js";
import { checkRoots } from "./check-roots.js";
import { decode } from "./decode.js";
import { hashState } from "./hash-state.js";
import type {
  FrameBlocksTask,
  TaskInput,
  TaskKind,
  TaskReply,
  TaskRequest,
  TaskResult,
  WorkerSetup,
} from "./messages.js";
import { loadVerifier, type Verifier, verifyBlock, verifyVote } from "./verify.js";

/** Frames each block, and returns the CRC-32C of its proof. One pass over the bytes gives both. */
function frameBlocks({ buffer, starts, startBytes, proofBytes }: FrameBlocksTask): number[] {
  let chunkAt = 0;
  let startAt = 0;
  return startBytes.map((length, index) => {
    const restBytes = proofBytes[index] ?? 0;
    const chunk = Buffer.from(buffer, chunkAt, plainChunkBytes(length + restBytes));
    const payloadCrc = frameChunk(chunk, RESPONSE_CODES.SUCCESS, length + restBytes);
    const startCrc = crc32c(starts.subarray(startAt, startAt + length));
    chunkAt += chunk.length;
    startAt += length;
    return joinCrcs(startCrc, payloadCrc, restBytes);
  });
}

export type TaskRunner = <Kind extends TaskKind>(
  request: TaskRequest<Kind>,
) => Promise<TaskReply<Kind>>;

type Handlers = {
  [Kind in TaskKind]: (input: TaskInput<Kind>) => TaskResult<Kind> | Promise<TaskResult<Kind>>;
};

/** Without a thread, a verifier that times out cannot be stopped. So it gets a copy, and never the slab. */
const withOwnProof =
  (verify: Verifier): Verifier =>
  (request) =>
    verify({ ...request, proof: copyOf(request.proof) });

/** Runs tasks on the calling thread, be it a worker or, with no workers, the main one. */
export function createTaskRunner(
  { constants, verifierUrl }: WorkerSetup,
  { isInline = false } = {},
): TaskRunner {
  let loading: Promise<Verifier> | undefined;
  const verifier = (): Promise<Verifier> => {
    loading ??= loadVerifier(present(verifierUrl, "the verifier")).then((verify) =>
      isInline ? withOwnProof(verify) : verify,
    );
    return loading;
  };
  const handlers: Handlers = {
    start: async () => {
      if (verifierUrl !== undefined) await verifier();
      return null;
    },
    collectSharedMemory,
    decode,
    checkRoots: (task) => checkRoots(constants, task),
    verifyBlock: async (task) => verifyBlock(await verifier(), constants.validators, task),
    verifyVote: async (task) => verifyVote(await verifier(), constants.validators, task),
    frameBlocks,
    hashState: (task) => hashState(constants, task),
  };
  return async ({ kind, input }) => {
    const startedMs = performance.now();
    try {
      const outcome = handlers[kind](input);
      const result = outcome instanceof Promise ? await outcome : outcome;
      return { result, elapsedMs: performance.now() - startedMs };
    } catch (error) {
      if (!(error instanceof VerityError)) throw error;
      return { error: serializeError(error) };
    }
  };
}
