
Add
x