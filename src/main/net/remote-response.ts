import { ignore } from "../../shared/async.js";
import type { DirectSource } from "../../shared/byte-source.js";
import type { NetworkThreadApi, RequestKind } from "../../shared/net/messages.js";
import { movedCopy } from "../../shared/net/moved-copy.js";
import type { Thread } from "../../shared/thread.js";

export interface PeerRequest {
  readonly peer: string;
  readonly kind: RequestKind;
  readonly request: Uint8Array;
}

/** Has the network thread send a request. `signal` closes the response even while nobody reads it. */
export function remoteResponse(
  thread: Thread<NetworkThreadApi>,
  { peer, kind, request }: PeerRequest,
  signal: AbortSignal,
): DirectSource {
  const sent = thread.call((api) => api.request(peer, kind, movedCopy(request)));
  sent.catch(ignore);
  let isClosed = false;
  const close = (): void => {
    if (isClosed) return;
    isClosed = true;
    signal.removeEventListener("abort", close);
    // If this fails there is nothing to close: the request was never sent, or the thread is gone.
    sent.then((id) => thread.call((api) => api.closeResponse(id))).catch(ignore);
  };
  if (signal.aborted) close();
  else signal.addEventListener("abort", close);
  return {
    async readInto(target) {
      try {
        const id = await sent;
        return await thread.call((api) => api.readResponse(id, target));
      } catch (error) {
        // A thread that was told to end may write to `target` until it has.
        if (thread.ended.aborted) await thread.end();
        throw signal.aborted ? signal.reason : error;
      }
    },
    close,
  };
}
