// A proof's first byte says what becomes of its verification.
export function verify({ proof }) {
  if (proof[0] === 0xa1) return new Promise(() => {});
  if (proof[0] === 0xa2) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  if (proof[0] === 0xa3) process.exit(1);
  return true;
}
