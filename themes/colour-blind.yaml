# Good is blue and bad is orange, after Okabe and Ito: no meaning rests on red against green.
dark: true
primary: "#b8c4ff"
secondary: "#d98fb8"
accent: "#a5dcf5"
success: "#56b4e9"
warning: "#f0e442"
error: "#f5822a"
foreground: "#e6e6e6"
background: "#15171a"
surface: "#1c1f23"
panel: "#2a2e34"
