# Pure black, and nothing dim.
dark: true
primary: "#66c2ff"
secondary: "#ff9dff"
accent: "#00ffff"
success: "#4dff4d"
warning: "#ffff00"
error: "#ff8080"
foreground: "#ffffff"
background: "#000000"
surface: "#000000"
panel: "#1f1f1f"
muted: "#d6d6d6"
faint: "#8f8f8f"
