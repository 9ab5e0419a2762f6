import { spawnSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { asBuffer, type Root, readUint64 } from "../../../shared/bytes.js";
import type { SlotTiming } from "../../../shared/clock.js";
import { hasCode, messageOf } from "../../../shared/errors.js";
import type {
  ModuleChain,
  ModuleEvent,
  ModuleHandlers,
  ModuleVote,
} from "../../../shared/modules/events.js";
import type { EncodedEvent, LoadedModule, Manifest } from "../../../shared/modules/messages.js";
import { plainVoteOf } from "../../../shared/ssz/attestation-data.js";
import { readAttestations, readHeader } from "../../../shared/ssz/block-bytes.js";
import { BlockBody, containersOf } from "../../../shared/ssz/containers.js";
import { schemeOfState } from "../../../shared/ssz/state-bytes.js";
import { readState, readValidators } from "./host-reads.js";
import { resolveOwnPackage } from "./resolve-package.js";

function decode(event: EncodedEvent): ModuleEvent {
  const { slot, root } = event;
  if (event.type === "finalized") return { type: event.type, checkpoint: { slot, root } };
  const { justified, finalized } = event;
  const { parentRoot, stateRoot, proposerIndex } = readHeader(asBuffer(event.header));
  let body: BlockBody | undefined;
  let votes: ModuleVote[] | undefined;
  return {
    type: event.type,
    block: {
      slot,
      root,
      parentRoot,
      stateRoot,
      proposerIndex,
      get votes(): ModuleVote[] {
        votes ??= readAttestations(asBuffer(event.body)).map((vote) =>
          plainVoteOf(vote, readUint64),
        );
        return votes;
      },
      get body(): BlockBody {
        // A copy, or the roots in it would be `Buffer`s that share the whole batch's memory.
        body ??= BlockBody.deserialize(new Uint8Array(event.body));
        return body;
      },
      ...(justified && { justified, finalized }),
    },
  };
}

function chainAt(block: Root, timing: SlotTiming): ModuleChain {
  return {
    ...timing,
    state() {
      const ssz = readState(block);
      return ssz && containersOf(schemeOfState(ssz)).State.deserialize(new Uint8Array(ssz));
    },
    validators: readValidators,
  };
}

function explain(error: unknown, entry: string): unknown {
  if (hasCode(error, "ERR_MODULE_NOT_FOUND")) {
    return `${messageOf(error)} (a module's packages must be installed in its folder or above it)`;
  }
  if (!(error instanceof SyntaxError)) return error;
  // `import` keeps the place of a syntax error to itself.
  const { stderr } = spawnSync(process.execPath, ["--check", entry], { windowsHide: true });
  const [place] = String(stderr).split(/\r?\n/);
  return place ? `SyntaxError: ${error.message}\n    at ${place}` : error;
}

export async function loadScript(
  { entry, config }: Manifest,
  timing: SlotTiming,
): Promise<LoadedModule> {
  resolveOwnPackage();
  const exported = await import(pathToFileURL(entry).href).catch((error: unknown) => {
    throw explain(error, entry);
  });
  const handlers: ModuleHandlers | undefined = exported.onEvent ? exported : exported.default;
  if (typeof handlers?.onEvent !== "function")
    throw new Error(`${entry} exports no function named onEvent`);
  return (call, store) => {
    const chain = chainAt(call.root, timing);
    if (call.type === "init") return handlers.init?.(config, store, chain);
    return handlers.onEvent(decode(call), store, chain);
  };
}
