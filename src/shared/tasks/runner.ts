import { copyOf } from "../bytes.js";
import { present, serializeError, VerityError } from "../errors.js";
import { collectSharedMemory } from "../threads/shared-memory.js";
import { checkRoots } from "./check-roots.js";
import { decode } from "./decode.js";
import { hashState, rootOfState } from "./hash-state.js";
import type {
  TaskInput,
  TaskKind,
  TaskReply,
  TaskRequest,
  TaskResult,
  WorkerSetup,
} from "./messages.js";
import { checksums, frameBlocks } from "./stored-proofs.js";
import { loadVerifier, type Verifier, verifyBlock, verifyVote } from "./verify.js";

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
    checksums,
    frameBlocks,
    hashState: (task) => hashState(constants, task),
    rootOfState: (task) => rootOfState(constants, task),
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
