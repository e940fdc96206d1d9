function note = last_setup(newer)
% Keeps the latest note from opf_setup. The lock keeps it through "clear all".
persistent kept;
mlock();
if nargin
    kept = newer;
end
note = kept;
end
