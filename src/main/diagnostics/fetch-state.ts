import { readRoot, ZERO_ROOT } from "../../shared/bytes.js";
import { decodeError, messageOf, VerityError } from "../../shared/errors.js";
import { stateRoot } from "../../shared/merkle/roots.js";
import { HEADER, withStateRoot } from "../../shared/ssz/block-bytes.js";
import { joinState, splitState } from "../../shared/ssz/state-bytes.js";

const ROUTE = /\/lean\/v0\/states\/\w+(?=\/*(?:[?#]|$))/;

/** Some servers fill in the header's state root, which would show as a difference that is none. */
function withZeroStateRoot(ssz: Buffer): Buffer {
  const fields = splitState(ssz);
  const filledIn = readRoot(fields.latestBlockHeader, HEADER.stateRoot);
  if (filledIn === ZERO_ROOT) return ssz;
  const zeroed = {
    ...fields,
    latestBlockHeader: withStateRoot(fields.latestBlockHeader, ZERO_ROOT),
  };
  return stateRoot(zeroed) === filledIn ? joinState(zeroed) : ssz;
}

/**
 * Downloads the SSZ of a `State` from a node. The URL is that of `/lean/v0/states/ID`, or the node's
 * base URL for its finalized state.
 */
export async function fetchState(
  url: string,
  { signal }: { readonly signal?: AbortSignal } = {},
): Promise<Uint8Array> {
  // On demand, since it loads HTTP and TLS.
  const { CheckpointClient, MAX_STATE_BYTES, SILENCE_MS, STATE_ROUTE } = await import(
    "../genesis/checkpoint-client.js"
  );
  const [route = STATE_ROUTE] = ROUTE.exec(url) ?? [];
  const server = new CheckpointClient(url.replace(ROUTE, ""), SILENCE_MS);
  const place = server.placeOf(route);
  const ssz = await server.download(route, MAX_STATE_BYTES, signal);
  if (!ssz) throw new VerityError("NOT_FOUND", `${place} is not served (404 or the like)`);
  try {
    return withZeroStateRoot(ssz);
  } catch (error) {
    throw decodeError(`the answer of ${place} is not an SSZ State: ${messageOf(error)}`);
  }
}
