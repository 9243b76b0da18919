// Browsers refuse to start a Web Worker from a file:// URL, and the theme's search runs in one.
// When the site is opened from disk, run the worker's script in a hidden iframe instead.
class DiskWorker extends EventTarget {
  constructor(scriptUrl) {
    super();
    const frame = document.body.appendChild(document.createElement("iframe"));
    frame.hidden = true;
    this.scope = frame.contentWindow;
    this.scope.postMessage = (data) => this.dispatchEvent(new MessageEvent("message", { data }));

    const script = frame.contentDocument.createElement("script");
    script.src = scriptUrl;
    this.loaded = new Promise((resolve) => script.addEventListener("load", resolve));
    frame.contentDocument.body.append(script);
  }

  async postMessage(data) {
    await this.loaded;
    this.scope.dispatchEvent(new MessageEvent("message", { data }));
  }
}

if (location.protocol === "file:") {
  window.Worker = DiskWorker;
}
