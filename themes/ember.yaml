# Warm, with little blue light.
dark: true
primary: "#f2a65a"
secondary: "#d99ac5"
accent: "#f0d08a"
success: "#a9c46c"
warning: "#f5d547"
error: "#ff7a6b"
foreground: "#eadcc8"
background: "#1b1613"
surface: "#231d19"
panel: "#362c25"
