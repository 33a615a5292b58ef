// Browsers refuse to start a Web Worker from a file on disk, and the manual's search runs in one.
// Here its script runs in a hidden frame instead. Under this file's name, Zensical adds no
// script from another site for the purpose.
if (location.protocol === "file:") {
  window.Worker = class {
    constructor(address) {
      this.frame = document.createElement("iframe");
      this.frame.hidden = true;
      document.body.append(this.frame);
      this.scope = this.frame.contentWindow;
      this.scope.postMessage = (data) => this.onmessage?.({ data: structuredClone(data) });
      const script = this.scope.document.createElement("script");
      script.src = address;
      script.onerror = (error) => this.onerror?.(error);
      this.loaded = new Promise((resolve) => (script.onload = resolve));
      this.scope.document.head.append(script);
    }

    postMessage(message) {
      const data = this.scope.structuredClone(message);
      this.loaded.then(() => this.scope.dispatchEvent(new MessageEvent("message", { data })));
    }

    terminate() {
      this.frame.remove();
    }
  };
}
