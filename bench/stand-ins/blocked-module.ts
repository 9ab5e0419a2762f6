/** Never finishes its first event. */
export function onEvent(): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}
