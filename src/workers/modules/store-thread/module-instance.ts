import { ignore } from "../../../shared/async/promises.js";
import { messageOf, present } from "../../../shared/errors.js";
import type {
  CallWrites,
  Manifest,
  ModuleInstanceApi,
  ModuleServices,
  ProcessEnd,
  ReadRequest,
} from "../../../shared/modules/messages.js";
import type { StoreWriter } from "../../../shared/modules/store/store-writer.js";
import { ModuleProcess } from "./spawn-module-process.js";

/** Covers transpiling a large component on a busy machine. */
const LOAD_TIMEOUT_MS = 60_000;

const NO_WRITES = { changes: new Map(), replaced: [] };

/** Starts a module's process, answers its reads, and holds its writes until they are committed. */
export function startInstance(
  manifest: Manifest,
  writer: StoreWriter,
  services: ModuleServices,
): ModuleInstanceApi {
  function answer(
    request: ReadRequest,
  ): ReturnType<ModuleServices["state"]> | Uint8Array | undefined {
    if (request.type === "get") return writer.file.get(request.key);
    if (request.type === "state") return services.state(request.block);
    if (request.type === "validators") return services.validators();
    return Buffer.from(JSON.stringify(writer.file.listKeys(request.prefix, request)));
  }

  const child = new ModuleProcess(manifest, { answer, log: (...line) => services.log(...line) });
  let held: Pick<CallWrites, "changes" | "replaced"> = NO_WRITES;
  // Stored here, and not by the main thread, which may be closing the module already.
  const death = child.death.then(async (cause): Promise<ProcessEnd> => {
    const { lostCall } = child;
    if (!lostCall) return { cause };
    return writer.enqueue((file) => {
      const cursorSlot = file.summary().cursor?.block.slot ?? 0;
      const isCommitted = lostCall.slot <= cursorSlot || lostCall.type === "block-reverted";
      if (isCommitted) file.noteLostWrites({ slot: lostCall.slot, cause });
      return { cause, summary: file.summary() };
    });
  });
  death.catch(ignore);
  return {
    load: (timing) => child.within(LOAD_TIMEOUT_MS, (api) => api.load(manifest, timing)),
    async run(calls) {
      const { usedBytes } = writer.file.summary();
      try {
        const { changes, replaced, ...results } = await child.within<CallWrites>(
          manifest.callTimeoutMs,
          (api) => api.run(calls, usedBytes),
        );
        held = { changes, replaced };
        return results;
      } catch (error) {
        // A process that dies takes the writes of its whole batch with it.
        return { completed: 0, failure: { call: child.call, cause: messageOf(error) } };
      }
    },
    commit: (cursor, marks) =>
      writer.enqueue((file) => {
        if (child.lostCall) throw new Error("the module used its store after a call had returned");
        const { changes, replaced } = held;
        held = NO_WRITES;
        const undo = marks?.map((mark, call) => ({
          ...mark,
          replaced: present(replaced[call], "what a call replaced"),
        }));
        file.commit(changes, { cursor }, undo, manifest.maxUndoBytes);
        return file.summary();
      }),
    async undo(blocks) {
      await child.within(manifest.callTimeoutMs, (api) => api.forgetReads());
      return writer.enqueue((file) => ({
        undidInit: file.undo(blocks),
        summary: file.summary(),
      }));
    },
    death: () => death,
    end: () => child.end("its process was stopped"),
  };
}
